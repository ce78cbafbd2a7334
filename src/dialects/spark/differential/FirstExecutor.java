import io.fabric8.kubernetes.api.model.Pod;
import io.fabric8.kubernetes.client.ConfigBuilder;
import io.fabric8.kubernetes.client.KubernetesClient;
import io.fabric8.kubernetes.client.KubernetesClientBuilder;
import io.fabric8.kubernetes.client.utils.Serialization;
import java.util.Arrays;
import java.util.Map;
import java.util.TreeMap;
import org.apache.spark.SecurityManager;
import org.apache.spark.SparkConf;
import org.apache.spark.deploy.k8s.KubernetesConf;
import org.apache.spark.deploy.k8s.SparkPod;
import org.apache.spark.resource.ResourceProfile$;
import org.apache.spark.scheduler.cluster.SchedulerBackendUtils;
import org.apache.spark.scheduler.cluster.k8s.KubernetesExecutorBuilder;
import org.apache.spark.util.Utils;
import scala.Option;

/**
 * Does what a driver does with its files, up to the first executor pod. Arguments: the API server's URL, then folders
 * with the keys of a driver's ConfigMaps. Prints one line of JSON for each folder.
 */
public final class FirstExecutor {
  private static final String TEMPLATE = "spark.kubernetes.executor.podTemplateFile";

  public static void main(String[] arguments) {
    var config = new ConfigBuilder().withMasterUrl(arguments[0]).build();
    try (KubernetesClient client = new KubernetesClientBuilder().withConfig(config).build()) {
      for (String folder : Arrays.copyOfRange(arguments, 1, arguments.length)) {
        System.out.println(Serialization.asJson(read(folder, client)));
      }
    }
  }

  private static Map<String, Object> read(String folder, KubernetesClient client) {
    var properties = new TreeMap<String, String>();
    Utils.getPropertiesFromFile(folder + "/spark.properties").foreach(entry -> properties.put(entry._1(), entry._2()));
    if (properties.getOrDefault("spark.kubernetes.driver.master", "").startsWith("local")) {
      return Map.of("properties", properties);
    }
    SparkConf conf = new SparkConf(false).set("spark.kubernetes.executor.podNamePrefix", "first");
    properties.forEach(conf::set);
    if (conf.contains(TEMPLATE)) {
      conf.set(TEMPLATE, folder + "/podspec-configmap-key");
    }
    int initial = SchedulerBackendUtils.getInitialTargetExecutorNumber(conf, 2);
    return Map.of("properties", properties, "executor", executor(conf, client), "initial", initial);
  }

  private static Pod executor(SparkConf conf, KubernetesClient client) {
    ResourceProfile$.MODULE$.clearDefaultProfile();
    SparkPod built = new KubernetesExecutorBuilder().buildFromFeatures(
        KubernetesConf.createExecutorConf(conf, "1", conf.get("spark.app.id"), Option.empty(), 0),
        new SecurityManager(conf, Option.empty(), SecurityManager.$lessinit$greater$default$3()),
        client,
        ResourceProfile$.MODULE$.getOrCreateDefaultProfile(conf)).pod();
    // These are numbered in the order of a hash table.
    built.container().getEnv().removeIf(variable -> variable.getName().startsWith("SPARK_JAVA_OPT_"));
    built.pod().getSpec().getContainers().add(built.container());
    return built.pod();
  }
}
